{{- if gt (len .Release.Name) 45 }}
{{- fail "the release's name must have at most 45 characters, to fit the pods' host names" }}
{{- end }}
{{- $values := .Values }}
{{- $name := .Release.Name }}
{{- range $role, $count := dict "master" 1 "pserver" (int $values.pservers) "trainer" (int $values.trainers) }}
{{- if $count }}
{{- $own := index $values $role }}
{{- $both := dict "root" $ "role" $role }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-{{ $role }}
  labels:
    {{- include "oarlock.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $role }}
  annotations:
    oarlock/out: {{ required "out is required: the job's folder" $values.out | toJson }}
spec:
  completionMode: Indexed
  completions: {{ $count }}
  parallelism: {{ $count }}
  backoffLimitPerIndex: 20
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
      # It was asked to go.
      - action: Ignore
        onExitCodes: {operator: In, values: [143]}
      {{- if eq $role "master" }}
      # A failure, a mistake, data that looks wrong, or `oarlock stop`.
      - action: FailJob
        onExitCodes: {operator: In, values: [1, 2, 4, 130]}
      {{- else }}
      # It has given up on the master.
      - action: FailIndex
        onExitCodes: {operator: In, values: [3]}
      {{- end }}
  template:
    metadata:
      labels:
        {{- include "oarlock.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $role }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      subdomain: {{ $name }}
      restartPolicy: Never
      terminationGracePeriodSeconds: {{ int $values.leave_seconds }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- with $values.service_account }}
      serviceAccountName: {{ toJson . }}
      {{- end }}
      {{- with $values.image_pull_secrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ toJson . }}
        {{- end }}
      {{- end }}
      tolerations: {{ toJson $own.tolerations }}
      nodeSelector: {{ toJson $own.node_selector }}
      securityContext:
        runAsNonRoot: true
        runAsUser: {{ int $values.user }}
        runAsGroup: {{ int $values.user }}
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: oarlock
          image: {{ required "image is required" $values.image | toJson }}
          imagePullPolicy: {{ toJson $values.image_pull_policy }}
          command: [oarlock]
          args:
            {{- include "oarlock.arguments" $both | nindent 12 }}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            {{- if not (hasKey $values.env "OARLOCK_CACHE_DIR") }}
            - {name: OARLOCK_CACHE_DIR, value: /tmp/cache}
            {{- end }}
            {{- range $key, $_ := $values.env }}
            - name: {{ toJson $key }}
              valueFrom: {secretKeyRef: {name: {{ $name }}-env, key: {{ toJson $key }}}}
            {{- end }}
          envFrom: {{ toJson $values.env_from }}
          ports:
            - {name: metrics, containerPort: 9090}
            {{- if ne $role "trainer" }}
            - {name: grpc, containerPort: 7000}
            {{- end }}
          # The node has no certificate of the job, so it cannot use gRPC's health checks.
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
            terminationGracePeriodSeconds: 5
          resources: {{ include "oarlock.resources" $both }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: control, mountPath: /etc/oarlock/control, readOnly: true}
            {{- if eq $role "master" }}
            - {name: job, mountPath: /etc/oarlock/job, readOnly: true}
            {{- end }}
            - {name: tls, mountPath: /etc/oarlock/tls, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if eq $role "trainer" }}
            - {name: shared-memory, mountPath: /dev/shm}
            {{- end }}
            {{- range $number, $volume := $values.volumes }}
            - {name: volume-{{ $number }}, mountPath: {{ toJson $volume.mount }}}
            {{- end }}
      volumes:
        - {name: control, configMap: {name: {{ $name }}}}
        {{- if eq $role "master" }}
        - {name: job, secret: {secretName: {{ $name }}-job}}
        {{- end }}
        - {name: tls, secret: {secretName: {{ $name }}-tls}}
        - {name: tmp, emptyDir: {}}
        {{- if eq $role "trainer" }}
        - {name: shared-memory, emptyDir: {medium: Memory, sizeLimit: {{ toJson $values.shared_memory }}}}
        {{- end }}
        {{- range $number, $volume := $values.volumes }}
        - {{ set (omit $volume "mount") "name" (print "volume-" $number) | toJson }}
        {{- end }}
{{- end }}
{{- end }}
