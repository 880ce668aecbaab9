#!/bin/bash
# Installs what a rig needs, on Debian 12 as root. Usage: install.sh cluster|vcan
set -euo pipefail
. "$(dirname "$(readlink -f "$0")")/common.sh"
export DEBIAN_FRONTEND=noninteractive
apt-get -qq update
case ${1:?cluster or vcan} in
cluster)
  apt-get install -qqy --no-install-recommends containerd runc containernetworking-plugins iptables conntrack \
    iproute2 dnsmasq-base jq buildah debootstrap
  [ -x "$RIG/k8s/bin/kubelet" ] || micromamba create -qy -p "$RIG/k8s" -c conda-forge \
    kubernetes-helm kubernetes-server=1.34 kubernetes-node=1.34 kubernetes-client=1.34 etcd
  ;;
vcan)
  apt-get install -qqy --no-install-recommends busybox-static can-utils cpio kmod iproute2
  if [ ! -d "$RIG/vcan/kernel" ]; then  # Unpacked only: no kernel is ever installed on the host.
    package=$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ && !found++ {print $2}')
    mkdir -p "$RIG/vcan/draft"
    (cd "$RIG/vcan" && apt-get download -qq "$package" && dpkg-deb --fsys-tarfile "$package"_*.deb |
      tar -x -C draft --wildcards './boot/vmlinuz*' '*/kernel/net/can/*' '*/kernel/drivers/net/can/*' &&
      rm "$package"_*.deb && mv draft kernel)
  fi
  command -v qemu-system-x86_64 >/dev/null && exit
  # Debian 12's own QEMU would remove a qemu-utils that came from backports, so take both from there.
  mkdir -p "$RIG/apt/lists/partial"
  for suite in bookworm bookworm-backports; do
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $(debian_mirror) $suite main"
  done > "$RIG/apt/sources.list"
  apt=(apt-get -o "Dir::Etc::sourcelist=$RIG/apt/sources.list" -o Dir::Etc::sourceparts=- -o "Dir::State::lists=$RIG/apt/lists")
  "${apt[@]}" -qq update
  "${apt[@]}" install -qqy --no-remove --no-install-recommends \
    {qemu-utils,qemu-system-x86,qemu-system-common,qemu-system-data,seabios}/bookworm-backports
  ;;
*) echo "usage: install.sh cluster|vcan" >&2; exit 2 ;;
esac
