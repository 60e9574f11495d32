"""A server's certificate and key."""

import re
import ssl
from pathlib import Path

import grpc

from ripstop.errors import BadInput


class Tls:
    """A certificate chain and its key, loaded for both the HTTP and the gRPC listener."""

    def __init__(self, certificate: Path, key: Path) -> None:
        chain = certificate.read_bytes()
        secret = key.read_bytes()
        self.context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            self.context.load_cert_chain(certificate, key, password="")  # with none, OpenSSL would prompt for it
        except ssl.SSLError as error:
            raise BadInput(
                f"{certificate} and {key} are not a certificate and its unencrypted key, in PEM: {error}"
            ) from None
        blocks = re.findall(rb"(?s)-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", chain)
        self.certificate: str = blocks[0].decode()
        self.credentials = grpc.ssl_server_credentials([(secret, chain)])
