#!/bin/bash
sed -i 's/Hello/Hello $1/' greet.sh
