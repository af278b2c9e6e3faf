#!/bin/sh
grep -qx "$2" "$1"
