"""Which servers a client gives its token to."""

import os
import ssl
from typing import NamedTuple, Self

from ripstop.errors import BadInput

CA_VARIABLE, PLAIN_HTTP_VARIABLE = "RIPSTOP_CA_FILE", "RIPSTOP_PLAIN_HTTP"


class Trust(NamedTuple):
    """What a client takes as proof of a server."""

    ca_file: str | None = None  # in place of the system's authorities
    plain_http: bool = False  # even to another machine
    certificate: str = ""  # the only one to accept, whatever names it has

    @classmethod
    def from_environment(cls, ca_file: str | None = None) -> Self:
        return cls(ca_file or os.environ.get(CA_VARIABLE), os.environ.get(PLAIN_HTTP_VARIABLE) == "1")

    def context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.ca_file or None, cadata=self.certificate or None)
        except OSError as error:
            raise BadInput(f"{self.ca_file} cannot be read as certificates in PEM: {error}") from None
        if self.certificate:
            context.check_hostname = False
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        return context
