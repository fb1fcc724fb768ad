"""Real proxies on loopback. Browsers take any name under .localhost for this machine."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.support.app import free_port, wait_for_port

# /plain/ is stripped, and the Host is nginx's default. /tools/canviz/ is kept, with the Host.
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
    access_log off; client_max_body_size 0;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t;
    scgi_temp_path t;
    proxy_http_version 1.1;
    server {
        listen 127.0.0.1:PORT;
        location /plain/ {
            proxy_pass http://127.0.0.1:APP/;
            proxy_set_header Upgrade $http_upgrade;
            proxy_set_header Connection "upgrade";
        }
        location /tools/canviz {
            proxy_pass http://127.0.0.1:APP;
            proxy_set_header Host $host;
            proxy_set_header Upgrade $http_upgrade;
            proxy_set_header Connection "upgrade";
        }
    }
}
"""


@contextmanager
def nginx(folder, port, app_port):
    program = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    if not program and not os.environ.get("CI"):
        pytest.skip("nginx is not installed")
    config = folder / "nginx.conf"
    config.write_text(NGINX.replace("PORT", str(port)).replace("APP", str(app_port)))
    with _running([program, "-p", folder, "-e", "stderr", "-c", config], port):
        yield


@contextmanager
def jupyter(folder, prefix, token):
    """Yields the root of a notebook server's site."""
    port = free_port()
    options = {
        "ServerApp.ip": "127.0.0.1",
        "ServerApp.port": port,
        "ServerApp.base_url": prefix,
        "ServerApp.root_dir": folder,
        "ServerApp.allow_root": True,
        "ServerApp.allow_remote_access": True,
        "ServerApp.log_level": "ERROR",
        "IdentityProvider.token": token,
    }
    flags = [f"--{name}={value}" for name, value in options.items()]
    homes = {f"JUPYTER_{kind}_DIR": str(folder) for kind in ("CONFIG", "DATA", "RUNTIME")}
    with _running([sys.executable, "-m", "jupyter_server", *flags], port, env=os.environ | homes):
        yield f"http://hub.localhost:{port}"


@contextmanager
def _running(command, port, **popen):
    with subprocess.Popen(command, **popen) as process:
        try:
            wait_for_port(port, process)
            yield
        finally:
            process.terminate()
