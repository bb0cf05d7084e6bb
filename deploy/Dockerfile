# From the top of a clone: docker build -f deploy/Dockerfile -t oarlock .
FROM debian:12-slim AS build
COPY . /source
RUN /source/scripts/package /packages

FROM debian:12-slim
RUN --mount=from=build,source=/packages,target=/packages \
    apt-get update && apt-get install -y --no-install-recommends ca-certificates /packages/*.deb \
    && rm -rf /var/lib/apt/lists/*
USER 65532:65532
ENTRYPOINT ["oarlock"]
