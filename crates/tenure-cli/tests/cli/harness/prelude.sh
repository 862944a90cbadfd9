# shellcheck shell=sh disable=SC3045
# What every supervised script starts with. WHO is its member's label.
ulimit -c 0

# Every descendant inherits this lock, so it is free only when the whole of the last tree is gone.
exec 9>>"$HOME/$WORK.lock"
flock --nonblock 9
[ $? = 1 ] && echo "$WHO" >>"$HOME/overlaps"

note() { echo "$WHO $*" >>"$HOME/journal"; }
# Called once the script's traps are set.
begin() { note began "$TENURE_TOKEN" $$ $PPID; }
await() { until [ -e "$HOME/$1" ]; do sleep 0.05; done; }
idle() { while :; do sleep 0.1; done; }
