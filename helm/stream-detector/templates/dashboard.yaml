{{- if .Values.grafanaDashboard.enabled }}
{{- $name := include "detector.fullname" . }}
{{- $dashboard := .Files.Get "files/dashboard.json" | fromJson }}
{{- /* Grafana stops provisioning when two files share a uid or a title, as two releases' would. */}}
{{- $release := printf "%s/%s" .Release.Namespace $name }}
{{- $_ := set $dashboard "uid" (printf "stream-detector-%s" (sha256sum $release | trunc 12)) }}
{{- $_ := set $dashboard "title" (printf "%s (%s)" $dashboard.title $release) }}
{{- range $dashboard.templating.list }}
{{- $variable := . }}
{{- with get (dict "namespace" $.Release.Namespace "job" $name) .name }}
{{- $_ := set $variable "current" (dict "text" . "value" .) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "detector.labels" . | nindent 4 }}
    {{- with .Values.grafanaDashboard.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- with .Values.grafanaDashboard.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  {{ .Release.Namespace }}-{{ $name }}.json: |
    {{- toPrettyJson $dashboard | nindent 4 }}
{{- end }}
