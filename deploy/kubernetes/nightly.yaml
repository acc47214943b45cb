# Runs /lab/nightly.yaml on the cluster of cluster.yaml. A retry resumes where the last stopped.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: pipeline-nightly
spec:
  schedule: "0 22 * * *"
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 21600
  jobTemplate:
    spec:
      backoffLimit: 3
      template:
        metadata:
          labels:
            app.kubernetes.io/name: pipeline-nightly
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: nightly
              image: pipeline:0.2.0
              command: [pipeline, nightly, /lab/nightly.yaml,
                        --scheduler, "tls://pipeline-scheduler:8786"]
              resources:
                requests: {cpu: "1", memory: 8Gi}
                limits: {memory: 8Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: tls, mountPath: /etc/pipeline/tls, readOnly: true}
                - {name: tmp, mountPath: /tmp}
                - {name: lab, mountPath: /lab}
          volumes:
            - {name: tls, secret: {secretName: pipeline-client}}
            - {name: tmp, emptyDir: {}}
            - {name: lab, persistentVolumeClaim: {claimName: pipeline-lab}}
