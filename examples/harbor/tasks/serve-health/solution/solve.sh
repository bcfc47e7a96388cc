#!/bin/bash
echo ok > health
nohup python3 -m http.server --bind 127.0.0.1 8000 > /dev/null 2>&1 &
until (: > /dev/tcp/127.0.0.1/8000) 2> /dev/null; do sleep 0.1; done
