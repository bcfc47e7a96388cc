#!/bin/bash
answer=$(python3 -c "import urllib.request as r; print(r.urlopen('http://127.0.0.1:8000/health').read().decode())")
if [ "$answer" = ok ]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt
