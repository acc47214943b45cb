# The workspace, the panel and the inbox. The storage class must support file locks, as NFS 4
# does, and user 10001 must be able to write to the volume.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: pipeline-lab
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 500Gi
---
# Only the cluster's own pods and the nightly job may connect to the cluster.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: pipeline
spec:
  podSelector:
    matchLabels:
      dask.org/cluster-name: pipeline
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              dask.org/cluster-name: pipeline
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: pipeline-nightly
