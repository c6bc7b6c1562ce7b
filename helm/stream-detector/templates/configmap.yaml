{{- if .Values.config }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "detector.metadata" . | nindent 2 }}
data:
  {{- dict "config.yaml" (printf "%s\n" (include "detector.config" . | trimSuffix "\n")) | toYaml | nindent 2 }}
{{- end }}
