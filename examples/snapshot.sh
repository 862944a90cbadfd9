#!/bin/sh
# Archives a folder once a day, however many hosts call this at the same time of day.
#
#   snapshot.sh FOLDER ARCHIVE
#
# Cron reads no shell's variables, so name the store in /etc/tenure/config.toml, or every host has
# a turn of its own. FOLDER is part of the lease's name: spell it alike everywhere. A run that fails
# has still used the day's turn.
set -eu

# If the lease is lost, tar is stopped before anybody else starts, and no half archive is in place.
# shellcheck disable=SC2016 # The inner shell expands these.
exec tenure lock "snapshot/$1" --once-per 24h -- sh -ec '
    part=$2.$TENURE_TOKEN
    trap "rm -f -- \"\$part\"" EXIT
    trap "exit 143" TERM
    tar --create --gzip --directory "$1" . >"$part"
    mv -- "$part" "$2"
    echo "archived $1"' sh "$1" "$2"
