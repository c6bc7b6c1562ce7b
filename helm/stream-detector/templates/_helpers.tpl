{{- define "detector.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* At most 52 characters: a StatefulSet adds a hash to its name, in a label of at most 63. */}}
{{- define "detector.fullname" -}}
{{- $name := include "detector.name" . }}
{{- $joined := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) }}
{{- .Values.fullnameOverride | default $joined | trunc 52 | trimSuffix "-" }}
{{- end }}

{{- define "detector.selector" -}}
app.kubernetes.io/name: {{ include "detector.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "detector.labels" -}}
{{ include "detector.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* Ends with the labels, so that a template can add its own. */}}
{{- define "detector.metadata" -}}
name: {{ include "detector.fullname" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "detector.labels" . | nindent 2 }}
{{- end }}

{{- define "detector.image" -}}
{{- with .Values.image }}
{{- .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{- define "detector.serviceAccount" -}}
{{- with .Values.serviceAccount }}
{{- .name | default (ternary (include "detector.fullname" $) "default" .create) }}
{{- end }}
{{- end }}

{{/* The config as text. */}}
{{- define "detector.config" -}}
{{- with .Values.config }}{{ if kindIs "string" . }}{{ . }}{{ else }}{{ toYaml . }}{{ end }}{{ end }}
{{- end }}

{{/*
Trigger metadata for one setting that may be ${VARIABLE} or ${VARIABLE:-default}. KEDA can read a variable from the
pod's spec, but knows no defaults, so the default is used when the chart gives the pod nothing that could set it.
*/}}
{{- define "detector.kedaSetting" -}}
{{- $reference := `^\$\{(\w+)(:-([^}]*))?\}$` }}
{{- if regexMatch $reference .value }}
  {{- $variable := regexReplaceAll $reference .value "${1}" }}
  {{- $default := regexReplaceAll $reference .value "${3}" }}
  {{- $given := .Values.extraEnvFrom }}
  {{- range .Values.extraEnv }}{{ if eq .name $variable }}{{ $given = true }}{{ end }}{{ end }}
  {{- if and $default (not $given) }}
    {{- dict .key $default | toYaml }}
  {{- else }}
    {{- dict (printf "%sFromEnv" .key) $variable | toYaml }}
  {{- end }}
{{- else if or (not .value) (contains "${" .value) }}
  {{- fail (printf "set keda.%s: the chart cannot tell it from `config`" .key) }}
{{- else }}
  {{- dict .key .value | toYaml }}
{{- end }}
{{- end }}
