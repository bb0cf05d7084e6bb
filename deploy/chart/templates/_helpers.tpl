{{- define "oarlock.labels" -}}
app.kubernetes.io/name: oarlock
app.kubernetes.io/instance: {{ .Release.Name | toJson }}
{{- end }}

{{/* Kubernetes would expand $(NAME) in an argument. */}}
{{- define "oarlock.literal" -}}
{{ toString . | replace "$" "$$" | toJson }}
{{- end }}

{{/* Takes a dict of `root` and `role`. */}}
{{- define "oarlock.arguments" -}}
{{- $values := .root.Values -}}
{{- $name := .root.Release.Name -}}
- {{ .role }}
- --control=/etc/oarlock/control/control.json
- --tls=/etc/oarlock/tls
- --monitor=$(POD_IP):9090
- --log-format={{ $values.log_format }}
{{- if eq .role "master" }}
- /etc/oarlock/job/job.yaml
- --listen=$(POD_IP):7000
{{- /* The master has no use for the cluster section, whose env may hold secrets. */}}
{{- range $values.set }}
{{- if not (regexMatch "^cluster[.=]" (toString .)) }}
- {{ include "oarlock.literal" (print "--set=" .) }}
{{- end }}
{{- end }}
- --set=recovery.grace_seconds={{ $values.grace_seconds | toJson }}
{{- else }}
- --master={{ $name }}-master-0.{{ $name }}:7000
- --index=$(JOB_COMPLETION_INDEX)
{{- end }}
{{- if eq .role "pserver" }}
- --listen=$(POD_IP):7000
{{- else if eq .role "trainer" }}
- --listen=$(POD_IP)
- {{ print "--device=" $values.device | toJson }}
- --gpus-per-trainer={{ int $values.gpus_per_trainer }}
{{- if int $values.threads }}
- --threads={{ int $values.threads }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes the same. */}}
{{- define "oarlock.resources" -}}
{{- $values := .root.Values -}}
{{- $resources := deepCopy (index $values .role).resources -}}
{{- if not $resources -}}
{{- $cpu := eq .role "master" | ternary "250m" "1" -}}
{{- $resources = dict "requests" (dict "cpu" $cpu "memory" "1Gi") -}}
{{- end -}}
{{- if and (eq .role "trainer") (eq $values.device "cuda") -}}
{{- $resources = merge $resources (dict "limits" (dict "nvidia.com/gpu" (int $values.gpus_per_trainer))) -}}
{{- end -}}
{{ toJson $resources }}
{{- end }}
