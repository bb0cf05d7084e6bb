{{- /* A drain takes one pod of each group at a time. For a Job's pods, only minAvailable counts. */}}
{{- $groups := dict "servers" (list (int .Values.pservers) "master, pserver") "trainers" (list (sub .Values.trainers 1) "trainer") }}
{{- range $group, $fields := $groups }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $.Release.Name }}-{{ $group }}
  labels:
    {{- include "oarlock.labels" $ | nindent 4 }}
spec:
  minAvailable: {{ first $fields }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "oarlock.labels" $ | nindent 6 }}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [{{ last $fields }}]}
{{- end }}
