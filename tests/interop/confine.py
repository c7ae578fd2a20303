"""confine.py RULES PROGRAM...: gives up root as a service manager would, and runs the program.

RULES is JSON. With `calls`, any other system call kills the process.
"""

import ctypes
import errno
import json
import os
import socket
import sys

KILL_PROCESS, ERRNO, ALLOW = 0x80000000, 0x50000, 0x7FFF0000
EQUAL = 4
PR_SET_NO_NEW_PRIVS, PR_SET_MDWE = 38, 65


class Comparison(ctypes.Structure):
    _fields_ = (
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("value", ctypes.c_uint64),
        ("unused", ctypes.c_uint64),
    )


def load_filter(otherwise, rules):
    """`rules` are (action, call's name, first argument or None)."""
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(seccomp.seccomp_init(otherwise))
    for action, name, first in rules:
        number = seccomp.seccomp_syscall_resolve_name(name.encode())
        # The others are of other processors.
        if number >= 0:
            only = ctypes.byref(Comparison(0, EQUAL, first or 0))
            count = int(first is not None)
            assert seccomp.seccomp_rule_add_array(context, action, number, count, only) == 0
    assert seccomp.seccomp_load(context) == 0


def main():
    rules, command = json.loads(sys.argv[1]), sys.argv[2:]
    os.setgroups(rules["groups"])
    os.setgid(rules["groups"][0])
    os.setuid(rules["user"])
    os.umask(rules.get("umask", 0o022))
    os.chdir(rules["folder"])
    prctl = ctypes.CDLL(None).prctl
    assert prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
    if rules.get("deny_write_execute"):
        # Linux has it from 6.3.
        prctl(PR_SET_MDWE, 1, 0, 0, 0)
    if "calls" in rules:
        barred = set(range(64)) - {getattr(socket, name) for name in rules["families"]}
        load_filter(ALLOW, [(ERRNO | errno.EAFNOSUPPORT, "socket", family) for family in barred])
        load_filter(KILL_PROCESS, [(ALLOW, name, None) for name in rules["calls"]])
    os.execvp(command[0], command)


if __name__ == "__main__":
    main()
