"""A throw-away authority, and one certificate for 127.0.0.1 that serves and logs in alike."""

import subprocess

from tests.support.programs import require

_NEW = ("req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-days", "2")


class Certificates:
    def __init__(self, folder):
        folder.mkdir()
        (config := folder / "empty.cnf").write_text("[req]\ndistinguished_name = none\n[none]\n")
        self.authority, self.certificate, self.key = (folder / name for name in ("ca.pem", "cert.pem", "key.pem"))

        def make(name, key, certificate, *options):
            argv = [require("openssl"), *_NEW, "-config", config, "-subj", f"/CN={name}", "-keyout", key]
            subprocess.run([*argv, "-out", certificate, *options], check=True, capture_output=True)

        signing = ("-addext", "basicConstraints=critical,CA:TRUE", "-addext", "keyUsage=critical,keyCertSign")
        make("authority", folder / "ca.key", self.authority, *signing)
        signed = ("-CA", self.authority, "-CAkey", folder / "ca.key", "-addext", "subjectAltName=IP:127.0.0.1")
        make("redis", self.key, self.certificate, *signed)

    def server_lines(self):
        files = (f"tls-cert-file {self.certificate}", f"tls-key-file {self.key}", f"tls-ca-cert-file {self.authority}")
        return [*files, "tls-replication yes"]

    def options(self):
        return f"ssl_ca_certs={self.authority}&ssl_certfile={self.certificate}&ssl_keyfile={self.key}"
