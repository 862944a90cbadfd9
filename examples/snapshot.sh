#!/bin/sh
# Archives a folder once a day, however many hosts call this at the same time of day.
#
#   snapshot.sh FOLDER ARCHIVE
set -eu

# If the lease is lost, tar is stopped before anybody else starts, and no half archive is in place.
# shellcheck disable=SC2016 # The inner shell expands these.
exec tenure lock "snapshot/$1" --once-per 24h -- sh -ec '
    tar --create --gzip --file "$2.$TENURE_TOKEN" --directory "$1" .
    mv "$2.$TENURE_TOKEN" "$2"
    echo "archived $1"' sh "$1" "$2"
