# A standing cluster for the Dask operator, with mutual TLS. Set `image` to your registry's.
# The dashboard listens on its pod's loopback, so it takes the right to forward a port:
#   kubectl port-forward deployment/pipeline-scheduler 8787
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: pipeline
spec:
  scheduler:
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: pipeline
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, protocol: TCP, port: 8786, targetPort: tcp-comm}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: scheduler
          image: pipeline:0.2.0
          command: [dask, scheduler, --protocol, tls, --port, "8786",
                    --dashboard-address, "127.0.0.1:8787"]
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
          readinessProbe:
            tcpSocket: {port: tcp-comm}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /etc/pipeline/tls, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tls, secret: {secretName: pipeline-scheduler}}
        - {name: tmp, emptyDir: {}}
  worker:
    replicas: 8
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: pipeline:0.2.0
          command: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "1",
                    --memory-limit, 4GiB,
                    --no-dashboard, --dashboard-address, "127.0.0.1:0"]
          env:
            # The operator's own value starts with tcp://.
            - {name: DASK_SCHEDULER_ADDRESS, value: "tls://pipeline-scheduler:8786"}
          resources:
            # With room for the nanny, so that it acts before the kernel ends the whole pod.
            requests: {cpu: "1", memory: 4608Mi}
            limits: {memory: 4608Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /etc/pipeline/tls, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            - {name: lab, mountPath: /lab}
      volumes:
        - {name: tls, secret: {secretName: pipeline-worker}}
        - {name: tmp, emptyDir: {}}
        - {name: lab, persistentVolumeClaim: {claimName: pipeline-lab}}
