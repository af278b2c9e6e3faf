#!/bin/sh
node_modules/.bin/holds answer.txt 42
