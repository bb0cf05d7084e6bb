{{- /* An upgrade keeps the run's name and its certificates. A new install makes new ones. */}}
{{- $name := .Release.Name }}
{{- $run := lookup "v1" "ConfigMap" .Release.Namespace $name | dig "data" "run" (randAlphaNum 16) }}
{{- $tls := lookup "v1" "Secret" .Release.Namespace (print $name "-tls") | dig "data" dict }}
{{- if not $tls }}
{{- $authority := genCAWithKey "oarlock job" 3650 (genPrivateKey "ecdsa") }}
{{- $own := genSignedCertWithKey "oarlock" nil (list "oarlock") 3650 $authority (genPrivateKey "ecdsa") }}
{{- $tls = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $own.Cert) "tls.key" (b64enc $own.Key) }}
{{- end }}
{{- $control := pick .Values "out" "stop" | merge (dict "version" 1 "run" $run "result" "/dev/termination-log") }}
{{- $_ := set $control "trainers" (int .Values.trainers) }}
{{- $_ := set $control "pservers" (int .Values.pservers) }}
{{- $_ := set $control "grace_seconds" (float64 .Values.grace_seconds) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels:
    {{- include "oarlock.labels" . | nindent 4 }}
data:
  run: {{ toJson $run }}
  control.json: {{ toJson $control | toJson }}
---
# The job file's text has its cluster.env.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-job
  labels:
    {{- include "oarlock.labels" . | nindent 4 }}
data:
  job.yaml: {{ required "job is required: the job file's text" .Values.job | b64enc | toJson }}
{{- with .Values.env }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-env
  labels:
    {{- include "oarlock.labels" $ | nindent 4 }}
data:
  {{- range $key, $value := . }}
  {{ toJson $key }}: {{ toString $value | b64enc | toJson }}
  {{- end }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-tls
  labels:
    {{- include "oarlock.labels" . | nindent 4 }}
type: kubernetes.io/tls
data: {{ toJson $tls }}
