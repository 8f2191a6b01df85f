"""Masks the passwords in command lines."""

import re

from logging_json.masking import MASK

_USER = r"""[^\s"':,%]*+"""
# Programs, and what comes just before a password among their arguments. To other programs, these options mean
# harmless things such as a port, so the masking of log lines cannot go by them.
_BEFORE_A_PASSWORD = {
    r"mysql\w*|mariadb[\w-]*|7z[ar]?|(?:un)?rar": "-p",
    r"mongo\w*|sshpass|mydumper|myloader|(?:docker|podman|az) +login": "-p *+",
    r"(?:un)?zip|sqlcmd|bcp|ipmitool|mosquitto_[ps]ub": "-P *+",
    r"(?:redis|valkey)-cli": "-a ++",
    r"ldap\w+": "-w *+",
    r"openssl": "-k ++",
    r"influx": "-password[ =]++",
    r"curl": rf"""(?:-[A-Za-z]*[uU] *+|--(?:proxy-)?user[ =]++)(?P<quote>["'])?{_USER}:""",
    r"https?": rf"""-a *+(?P<quote>["'])?{_USER}:""",
    r"lftp": rf"""-u *+(?P<quote>["'])?{_USER},""",
    r"smbclient": rf"""(?:-U *+|--user[ =]++)(?P<quote>["'])?{_USER}%""",
    r"sqlplus|expdp|impdp|rman": r"""(?P<quote>["'])?\w++/""",
}
QUOTED = r"""\\[\s\S]|"(?:[^"\\]|\\.)*+"|'[^']*+'"""
_WORD = rf"""(?:[^\s"'\\;&|<>]|{QUOTED})++"""
_REST_OF_QUOTE = r"(?:(?!(?P=quote)).)++"
_ARGUMENTS = rf"""(?=\s)(?:{QUOTED}|>&|[^\n;&|])*+"""
_ANY_PROGRAM = re.compile(rf"\b(?:{'|'.join(_BEFORE_A_PASSWORD)})\s")
_PATTERNS = [
    (
        re.compile(rf"(?<![\w.-])(?:{programs}){_ARGUMENTS}"),
        re.compile(rf"(?<=\s)({before})" + (f"(?(quote){_REST_OF_QUOTE}|{_WORD})" if "quote" in before else _WORD)),
    )
    for programs, before in _BEFORE_A_PASSWORD.items()
]
_VARIABLE = re.compile(rf"\b(SSHPASS=){_WORD}")


def mask_passwords(line: str) -> str:
    """Mask the passwords that well-known programs take in options of their own."""
    if _ANY_PROGRAM.search(line):
        for command, password in _PATTERNS:
            for found in reversed(list(command.finditer(line))):
                line = line[: found.start()] + password.sub(rf"\1{MASK}", found[0]) + line[found.end() :]
    return _VARIABLE.sub(rf"\1{MASK}", line)
