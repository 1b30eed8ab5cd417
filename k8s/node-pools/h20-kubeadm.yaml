# For machines of your own with eight H20s: kubeadm join --config k8s/node-pools/h20-kubeadm.yaml
# On a cloud, give its node pool the same taint. Check the label afterwards, since cards differ:
#   kubectl get nodes -L nvidia.com/gpu.product
apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
discovery:
  file: {kubeConfigPath: /etc/kubernetes/discovery.conf}
nodeRegistration:
  taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]
  kubeletExtraArgs:
    - {name: node-labels, value: nvidia.com/gpu.product=NVIDIA-H20}
