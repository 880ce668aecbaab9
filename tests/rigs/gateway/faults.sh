# One round of frames after each thing that can happen to an interface or a clock. Prints the spool.
. ./common.sh

round() {
  printf '(0.000000) vcan0 401#0%s0000000000\n(0.000000) vcan1 18FEF100##1000000000000000040200000\n' $1 | canplayer -t
  await "[ \$(vocfleet-gateway dump | grep -c vendor_ppm) = $1 ]"
}

start_gateway
cansend vcan0 7FF#00
cansend vcan0 401#R
round 1

ip link set vcan0 down
await "grep -q 'vcan0: the interface is down' gateway.log"
ip link set vcan0 up
round 2

ip link delete vcan0
await "grep -q 'vcan0: cannot listen' gateway.log"
ip link add vcan0 type vcan
ip link set vcan0 up
await_listeners 2
round 3

cansend vcan0 20000040#0000000000000000
await "grep -q 'vcan0: bus-off' gateway.log"
round 4
stop_gateway

# A start in 1970, and a clock that is set later.
now=$(date +%s)
date -s @1000 > /dev/null
start_gateway
round 5
date -s @$((now + 3600)) > /dev/null
round 6
stop_gateway
echo "SPOOL $(tar -cz spool | base64 | tr -d '\n')"

cangen vcan0 -I 402 -L 6 -g 100 &
cangen vcan1 -I 123 -g 100 &
vocfleet-gateway check --seconds 4 || echo "CHECK FAILED"
