#!/bin/bash
# Runs a script on a real kernel with SocketCAN, on a host that has none: Debian's kernel under QEMU, with no network.
# vcan0 and vcan1 are up and take CAN FD. The script starts in a copy of its own folder, with can-utils and each
# HOST_BINARY on its path. Fails if the script does. Run "install.sh vcan" first. T is the time limit in seconds.
# With PACED set, the guest's clock counts instructions, 250 million to the second, whatever the host's load.
# Usage: vcan.sh GUEST_SCRIPT [HOST_BINARY...]
set -euo pipefail
. "$(dirname "$(readlink -f "$0")")/common.sh"
script=${1:?usage: vcan.sh GUEST_SCRIPT [HOST_BINARY...]}
kernel=$RIG/vcan/kernel
[ -d "$kernel" ] || { echo "no kernel in $kernel; run install.sh vcan" >&2; exit 1; }
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

root=$work/root
mkdir -p "$root"/{bin,proc,sys,dev,tmp,modules}
cp /bin/busybox "$root/bin/"
for binary in /usr/bin/{cansend,candump,cangen,canplayer} "$(command -v ip)" "${@:2}"; do
  cp -L "$binary" "$root/bin/"
  { ldd "$binary" 2>/dev/null || true; } | { grep -o '/[^ ]*' || true; } | xargs -r -I{} cp -L --parents {} "$root"
done
for module in can can-raw can-dev vcan; do cp "$(find "$kernel" -name $module.ko)" "$root/modules/"; done
cp -r "$(dirname "$script")" "$root/work"
cp "$script" "$root/test.sh"
cat > "$root/init" <<'INIT'
#!/bin/busybox sh
/bin/busybox --install -s /bin; export PATH=/bin
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev
for module in can can-raw can-dev vcan; do insmod /modules/$module.ko; done
/bin/ip link set lo up
for name in vcan0 vcan1; do /bin/ip link add $name type vcan; /bin/ip link set $name mtu 72 up; done
cd /work; sh /test.sh; echo "GUEST_RC=$?"; poweroff -f
INIT
chmod +x "$root/init"
(cd "$root" && find . | cpio -o -H newc --quiet) > "$work/initrd"
timeout "${T:-300}" qemu-system-x86_64 -accel tcg ${PACED:+-icount shift=2,sleep=off} -cpu max -m 512 \
  -nodefaults -nic none -display none -serial stdio -no-reboot \
  -kernel "$kernel"/boot/vmlinuz-* -initrd "$work/initrd" -append 'console=ttyS0 loglevel=1 panic=-1' </dev/null |
  tr -d '\r' | tee "$work/out"
grep -qx GUEST_RC=0 "$work/out"
