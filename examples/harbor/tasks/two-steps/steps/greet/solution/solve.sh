#!/bin/bash
echo 'echo Hello' > greet.sh
