# Trains the days that have come since the last run, and ships the model if it passes the gate. See
# docs/guides/daily.md. The volume holds job.yaml, logs/DAY and holdout/DAY.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: oarlock-daily
spec:
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # A pod that is lost resumes from the last checkpoint. Bad data or a failed gate needs a person.
      backoffLimit: 10
      podFailurePolicy:
        rules:
          - action: FailJob
            onExitCodes: {operator: In, values: [2, 3, 4]}
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            fsGroup: 65532
            # Otherwise each mount touches every file, and all days are read again to be recognized.
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: daily
              image: oarlock:latest
              env:
                - {name: FIRST_DAY, value: "2026-01-01"}
                - {name: SLICES, value: country}
                - {name: OARLOCK_CACHE_DIR, value: /data/cache}
              command: [sh, -euc]
              args:
                - |
                  cd /data
                  day=$(date -u -d yesterday +%F)
                  oarlock train job.yaml --out run --set "data.train=logs/{$FIRST_DAY..$day}"
                  if [ -e model ]; then
                    oarlock eval run "holdout/$day" --by "$SLICES" --baseline model --max-auc-drop 0.01
                  fi
                  oarlock export run --out model --overwrite
              resources:
                requests: {cpu: "4", memory: 8Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: data, mountPath: /data}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - {name: data, persistentVolumeClaim: {claimName: data}}
            - {name: tmp, emptyDir: {}}
