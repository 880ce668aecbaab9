"""An authority and a certificate for this machine, made by openssl."""

import subprocess
from pathlib import Path


def make_certificates(directory: Path, names: str = "DNS:localhost,IP:127.0.0.1") -> tuple[Path, Path, Path]:
    """The authority, the certificate and its key."""
    new_key = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    for arguments in [
        "-subj /CN=authority -keyout ca.key -out ca.pem",
        "-subj /CN=localhost -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key"
        f" -addext basicConstraints=CA:FALSE -addext subjectAltName={names}",
    ]:
        subprocess.run(f"{new_key} {arguments}".split(), cwd=directory, check=True, capture_output=True)
    return directory / "ca.pem", directory / "cert.pem", directory / "key.pem"
