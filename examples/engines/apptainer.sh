#!/bin/sh
# Reins runs this as `apptainer.sh IMAGE /bin/sh`, and talks to that shell on stdin and stdout.
case $1 in /*) image=$1 ;; *) image=docker://$1 ;; esac
[ "$(id -u)" = 0 ] || as_root=--fakeroot
mkdir -p "$REINS_FOLDER/overlay"
exec apptainer --quiet exec $as_root --containall --no-mount home,cwd,tmp,bind-paths --cwd / \
  --overlay "$REINS_FOLDER/overlay" ${REINS_SHARED_MOUNT:+--bind "$REINS_SHARED_MOUNT"} "$image" "$2"
