"""The tarball on AlmaLinux 8's glibc 2.28, in a tree that is laid out as RHEL's is and has BusyBox for the rest."""

import json
import socket
import threading

import pytest
from servers import TOOLS
from trees import NOBODY, Tree, host, package
from uses import check_uses, fetch, hours_ahead

from jobs import A100, Jobs
from plans import SMALL_PARAMETERS
from support import UNIDLE, near, unavailable

AUTHORITIES = "/etc/pki/tls/certs/ca-bundle.crt"
SLIM_ZONES = TOOLS / "glibc-2.28/share/zoneinfo"
NAME_SERVER = "127.53.0.28"


@pytest.fixture(scope="module")
def spares(tmp_path_factory):
    """Debian 11's BusyBox, and its build of an NSS module that is no part of glibc, as SSSD's is not."""
    return Tree.debian(tmp_path_factory.mktemp("spares") / "tree", "bullseye", "busybox-static", "libnss-extrausers")


@pytest.fixture
def tree(folder, spares):
    sysroot = next(TOOLS.glob("glibc-2.28/*/sysroot"), None) or unavailable("glibc 2.28 comes from conda-forge")
    tree = Tree(folder)
    for name in ("bin", "dev", "etc", "opt/unidle", "proc", "sbin", "tmp", "usr/share"):
        (tree / name).mkdir(parents=True)
    (tree / "tmp").chmod(0o1777)
    host("cp", "-a", sysroot / "lib64", sysroot / "usr/bin", tree / "usr")
    (tree / "lib64").symlink_to("usr/lib64")
    tree.copy(sysroot / "sbin/ldconfig", "/sbin/ldconfig")
    tree.copy(spares / "bin/busybox", "/bin/busybox")
    for name in ("cat", "sh", "sleep"):
        (tree / "bin" / name).symlink_to("busybox")
    host("tar", "-C", tree / "opt/unidle", "--strip-components=1", "-xf", package("*-linux-*.tar.gz"))
    tree.env |= {"PATH": "/opt/unidle/bin:/usr/bin:/bin:/sbin", "TMPDIR": "/tmp"}
    tree.read_only.append("/opt/unidle")
    assert tree("ldconfig; getconf GNU_LIBC_VERSION") == "glibc 2.28\n"
    return tree


def test_the_usual_uses(tree, hub):
    assert "GLIBC_2.3" in tree.attempt("/opt/unidle/libexec/unidle --version").stderr
    tree.copy("/usr/share/zoneinfo/Europe", "/usr/share/zoneinfo/Europe")
    check_uses(tree, hub, AUTHORITIES)


def test_with_no_zones_installed(tree):
    assert hours_ahead(tree, "UTC") == hours_ahead(tree, "local") == 0
    tree.copy(SLIM_ZONES / "Asia/Tokyo", "/etc/localtime")
    assert hours_ahead(tree, "local") == hours_ahead(tree, "local", TZ="JST-9") == near(9)
    tree.copy(SLIM_ZONES / "America/New_York", "/opt/zones/America/New_York")
    assert hours_ahead(tree, "America/New_York", TZDIR="/opt/zones") == near(-4)


def test_authorities_in_a_folder_and_a_modules_settings(tree, hub):
    tree.write("/opt/certs/hub.pem", hub.authority)
    host("openssl", "rehash", tree / "opt/certs")
    # As RHEL's begins. The module's other libraries are no use to us, and its glibc is older than ours.
    tree.write(
        "/opt/openssl.cnf",
        "openssl_conf = modules\n[modules]\nssl_conf = ssl\n[ssl]\nsystem_default = policy\n[policy]\n.include /etc/crypto-policies/back-ends/opensslcnf.config\nMinProtocol = TLSv1.2\n",
    )
    for name in ("libssl.so.3", "libcurl.so.4", "libstdc++.so.6"):
        tree.write(f"/opt/module/{name}", "another version")
    module = {"OPENSSL_CONF": "/opt/openssl.cnf", "LD_LIBRARY_PATH": "/opt/module:/usr/lib64", "LANG": "ja_JP.eucJP"}
    assert fetch(tree, hub, SSL_CERT_DIR="/opt/certs", **module) == SMALL_PARAMETERS


@pytest.mark.parametrize("way", ["/usr/lib64", "ld.so.cache", "LD_LIBRARY_PATH"])
def test_the_hosts_driver_is_found(tree, way):
    Jobs(tree / "opt").gpus(A100)

    def found(**env):
        checks = json.loads(tree.attempt("unidle doctor --json", user=NOBODY, FAKE_NVML="/opt/nvml", **env).stdout)
        return "A100" in next(check["found"] for check in checks["checks"] if check["id"] == "gpu")

    assert not found()
    place = way if way == "/usr/lib64" else "/opt/driver"
    tree.copy(UNIDLE.parent / "fake_nvml/libnvidia-ml.so.1", f"{place}/libnvidia-ml.so.1")
    if way == "ld.so.cache":
        tree.write("/etc/ld.so.conf", place)
        tree("ldconfig")
    assert found(LD_LIBRARY_PATH=place if way == "LD_LIBRARY_PATH" else "")


def test_a_users_name_comes_through_the_hosts_nss_module(tree, spares):
    tree.write("/bin/scontrol", "#!/bin/sh\necho 'PrivateData = jobs'\n", 0o755)
    tree.write("/bin/sacctmgr", '#!/bin/sh\ncase "$*" in *name=remote*) echo Operator;; esac\n', 0o755)
    tree.write("/etc/nsswitch.conf", "passwd: files extrausers\n")
    tree.write("/var/lib/extrausers/passwd", "remote:x:5000:5000::/tmp:/bin/sh\n")
    assert "hides other users' jobs" in tree.attempt("unidle doctor --slurm", user=5000).stdout
    tree.copy(next(spares.folder.glob("usr/lib/**/libnss_extrausers.so.2")), "/usr/lib64/libnss_extrausers.so.2")
    tree("ldconfig")
    assert "you see every user's jobs" in tree.attempt("unidle doctor --slurm", user=5000).stdout


def test_a_hosts_name_comes_from_dns(tree, hub):
    def answer(server):
        while (packet := server.recvfrom(512))[0]:
            query, sender = packet
            address = b"\xc0\x0c\0\1\0\1\0\0\0\1\0\4\x7f\0\0\1" if query.endswith(b"\0\1\0\1") else b""
            server.sendto(
                query[:2] + b"\x81\x80\0\1\0" + bytes([bool(address)]) + bytes(4) + query[12:] + address, sender
            )

    tree.write(AUTHORITIES, hub.authority)
    tree.write("/etc/nsswitch.conf", "hosts: files dns myhostname\n")
    tree.write("/etc/resolv.conf", f"nameserver {NAME_SERVER}\n")
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind((NAME_SERVER, 53))
        thread = threading.Thread(target=answer, args=[server], daemon=True)
        thread.start()
        fetched = fetch(tree, hub, "api.test")
        server.sendto(b"", (NAME_SERVER, 53))
        thread.join()
    assert fetched == SMALL_PARAMETERS
