#!/bin/sh
# The KVM host's start-up script. It runs each folder of /guests on QEMU, and reports to the
# launcher as Transom does.

fail() {
    transom-event error "$@"
    exec sleep inf
}

run_guest() {
    cd "/guests/$1" || exit
    sh start 2>log
    status=$?
    if grep -v warning: log >errors || [ $((status % 2)) -eq 0 ] && [ "$status" -ne 0 ]; then
        fail "QEMU in the KVM host ended with status $status: $(head -n 1 errors)"
    fi
    # isa-debug-exit ends QEMU with 2 * value + 1.
    echo $((status / 2)) >>/statuses
}

prefix_lines() {
    while IFS= read -r line || [ -n "$line" ]; do
        printf '[%s] %s\n' "$1" "$line"
    done
}

for module in /modules/*; do
    insmod "$module"
done
[ -e /dev/kvm ] || fail "KVM did not start: $(dmesg | tail -n 1)"

stty raw -echo
cd /guests || exit
set -- *
for name; do
    transom-event vm "$name" running
done
if [ $# -eq 1 ]; then
    run_guest "$1"
else
    for name; do
        {
            run_guest "$name" </dev/null | prefix_lines "$name"
            transom-event vm "$name" off
        } &
    done
    wait
fi
transom-event exit "$(grep -m 1 -vx 0 /statuses || echo 0)"
# The launcher ends the machine. Powering off would print a line that is no guest's.
exec sleep inf
