# Teaches the hub the kind Queue, whose pods are described by spec.workers and spec.pod.
apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterCustomization
metadata:
  name: queues
spec:
  target: {apiVersion: example.com/v1, kind: Queue}
  customizations:
    replicaResource:
      luaScript: |
        local kube = require("kube")
        function GetReplicas(queue)
          return queue.spec.workers, kube.accuratePodRequirements(queue.spec.pod)
        end
    replicaRevision:
      luaScript: |
        function ReviseReplica(queue, share)
          queue.spec.workers = share
          return queue
        end
    retention:
      luaScript: |
        function Retain(manifest, copy)
          manifest.spec.broker = copy.spec.broker
          return manifest
        end
    statusReflection:
      luaScript: |
        function ReflectStatus(copy)
          return {ready = copy.status and copy.status.ready or 0}
        end
    statusAggregation:
      luaScript: |
        function AggregateStatus(queue, copies)
          local ready = 0
          for _, copy in ipairs(copies or {}) do
            ready = ready + (copy.status and copy.status.ready or 0)
          end
          queue.status = {ready = ready}
          return queue
        end
    healthInterpretation:
      luaScript: |
        function InterpretHealth(copy)
          return copy.status ~= nil and copy.status.ready == copy.spec.workers
        end
    dependencyInterpretation:
      luaScript: |
        local kube = require("kube")
        function GetDependencies(queue)
          return kube.getPodDependencies(queue.spec.pod, queue.metadata.namespace) or {}
        end
