{{- if .Values.prometheusRule.enabled }}
{{- $release := printf `job="%s", namespace="%s"` (include "detector.fullname" .) .Release.Namespace }}
{{- $rules := .Files.Get "files/alerts.yaml" | replace `job="stream-detector"` $release | fromYaml }}
{{- range $rules.groups }}
{{- range .rules }}
{{- $_ := set .annotations "runbook_url" (.annotations.runbook_url | replace "docs/runbook.md" $.Values.prometheusRule.runbookUrl) }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "detector.metadata" . | nindent 2 }}
    {{- with .Values.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- toYaml $rules | nindent 2 }}
{{- end }}
