# Sends the frames that the file "flood" asks for, as cangen's options, and prints what the gateway made of them.
. ./common.sh

start_gateway
cut -d' ' -f1 /proc/uptime | sed 's/^/BEGAN /'
cangen vcan0 -I 401 -L 8 -D i $(cat flood)
cut -d' ' -f1 /proc/uptime | sed 's/^/ENDED /'
cansend vcan0 402#010000000000
await "vocfleet-gateway dump | grep -q mq135_2"
grep VmHWM /proc/$gateway/status
stop_gateway
