#!/bin/sh
# Compiles the shop against stand-ins for the Spring Boot version that pom.xml names.
set -eu

version=$(sed -n '/<parent>/,/<\/parent>/s/.*<version>\(.*\)<\/version>.*/\1/p' pom.xml)
case $version in
3.2.* | 3.3.*) set -- stand-ins/always/*.java stand-ins/before-3.4/*.java ;;
3.4.*) set -- stand-ins/always/*.java ;;
*)
    echo "there are no stand-ins for Spring Boot $version" >&2
    exit 1
    ;;
esac
exec javac -d target/classes "$@" src/main/java/com/example/shop/*.java
