#!/usr/bin/env bash
# Accepts a delivery with curl and jq alone. Run it again after each round of repairs.
#
#   accept-delivery.sh NAME VENDOR.csv PROFILE [ALL_NODE_FLOOR_GBPS]
#
# PROFILE is a built-in profile's name, or a profile as a JSON file. VENDOR.csv must be in UTF-8.
# The first call records these as the terms. AGREE_PROVISIONAL=1 takes the profile's provisional limits as agreed;
# the built-in SXM profiles have some. SIGN_AS=PERSON signs a delivery that is ready.
# It reads GPUGATE_URL, GPUGATE_TOKEN and GPUGATE_CA.
# It leaves NAME.html and NAME.tar.gz, and exits 0 if accepted, 1 if not, 2 on a refused request and 3 with no verdict.
set -Eeuo pipefail
# Exit 1 must mean a refused delivery and nothing else.
trap '[ $? = 2 ] && exit 2; exit 3' ERR

if [ $# -lt 3 ] || [ ! -r "$2" ] || [ -z "${GPUGATE_URL:-}" ] || [ -z "${GPUGATE_TOKEN:-}" ]; then
  echo "usage: GPUGATE_URL=... GPUGATE_TOKEN=... $0 NAME VENDOR.csv PROFILE [ALL_NODE_FLOOR_GBPS]" >&2
  exit 2
fi
name=$1 csv=$2 profile=$3 floor=${4:-null}
delivery=/v1/deliveries/$name
answer=$(mktemp)
trap 'rm -f "$answer"' EXIT

# api METHOD PATH [BODY]. The answer is left in $answer. Neither the token nor the body shows in the process list.
api() {
  local status body=()
  [ $# -lt 3 ] || body=(-H 'Content-Type: application/json' --data-binary @-)
  status=$(curl -sS -X "$1" ${GPUGATE_CA:+--cacert "$GPUGATE_CA"} -H @<(echo "Authorization: Bearer $GPUGATE_TOKEN") \
    "${body[@]}" -o "$answer" -w '%{http_code}' "$GPUGATE_URL$2" <<<"${3:-}") || exit 3
  case $status in 2*) return ;; esac
  jq -r .detail "$answer" >&2
  case $status in 409 | 5*) exit 3 ;; *) exit 2 ;; esac
}
field() { jq -r "$1" "$answer"; }

api GET /v1/deliveries
if jq -e --arg name "$name" 'any(.deliveries[]; .name == $name)' "$answer" >/dev/null; then
  echo "$name keeps the terms that it has, whatever the arguments say; PATCH $delivery amends them." >&2
else
  if [ -f "$profile" ]; then profile=$(jq -c . "$profile"); else profile=$(jq -n --arg name "$profile" '$name'); fi
  terms=$(jq -n --arg name "$name" --rawfile vendorCsv "$csv" --argjson profile "$profile" --argjson floor "$floor" \
    --arg agree "${AGREE_PROVISIONAL:-}" \
    '{$name, $vendorCsv, $profile, minAllNodesGBps: $floor, agreeProvisional: ($agree == "1")}')
  api POST /v1/deliveries "$terms"
fi

api GET "$delivery"
if [ "$(field .accepted)" = false ]; then
  api POST "$delivery/runs" '{}'
  run=$(field .id)
  while [ "$(field .state)" = running ]; do
    sleep 1
    api GET "/v1/runs/$run"
  done
  api GET "$delivery"
fi

if [ "$(field .state)" = ready ] && [ -n "${SIGN_AS:-}" ]; then
  api POST "$delivery/sign" "$(jq --arg by "$SIGN_AS" '{$by, revision}' "$answer")"
fi
state=$(field .state)
field '"\(.name): \(.state)", (.reasons[] | "  \(.)"), (.todo[] | "  -> \(.)")'

api GET "$delivery/report?format=html"
cp "$answer" "$name.html"
api GET "$delivery/report?format=bundle"
cp "$answer" "$name.tar.gz"
case $state in ready | signed) exit 0 ;; refused) exit 1 ;; *) exit 3 ;; esac
