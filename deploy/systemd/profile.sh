# shellcheck shell=sh
# /etc/profile.d/vlactl.sh. Without VLA_SERVER, `vlactl submit` would start a cluster of the user's
# own, whose worker would claim the same GPUs as the service.
if [ -z "${VLA_SERVER:-}" ] && [ -r /etc/vlactl/vlactl.env ]; then
  # shellcheck source=/dev/null
  VLA_SERVER=$(. /etc/vlactl/vlactl.env && echo "$VLA_SERVER")
  export VLA_SERVER
fi
PATH=$PATH:/opt/vlactl/bin
