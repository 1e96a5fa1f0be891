"""etcd and kube-apiserver on loopback, and on request kube-scheduler and kube-controller-manager."""

import contextlib
import itertools
import json

from servers import certificate, free_port, program, running, wait_for

from kube.api import Api, ApiError

ADMIN = {"token": "admin-token"}
GATES = "--feature-gates=DRAConsumableCapacity=true"
# These let the API server keep the fields of devices that the scheduler must heed.
DEVICE_GATES = "DRADeviceTaints=true,DRAPartitionableDevices=true,DRADeviceBindingConditions=true"
# The garbage collector is left out, since it would delete the pods whose owners the tests make up.
CONTROLLERS = ("disruption", "job", "persistentvolume-binder", "resourceclaim")


class ControlPlane(contextlib.AbstractContextManager):
    """Its folder has server.crt, and client.crt and client.key of an administrator. `plain-token` has no rights."""

    def __init__(self, folder, *api_options):
        self.folder = folder
        self.api_options = api_options
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.etcd_url = f"http://127.0.0.1:{free_port()}"
        self.ca, _ = certificate(folder, "server", "/CN=api")
        certificate(folder, "client", "/CN=operator/O=system:masters")
        (folder / "tokens.csv").write_text("admin-token,admin,1,system:masters\nplain-token,guest,2\n")
        self.api = Api(self.port, self.ca, ADMIN["token"])
        self.numbers = itertools.count()
        self.api_server = contextlib.ExitStack()

    def __enter__(self):
        peer = f"http://127.0.0.1:{free_port()}"
        options = f"""--data-dir etcd --unsafe-no-fsync --listen-client-urls {self.etcd_url}
            --advertise-client-urls {self.etcd_url} --listen-peer-urls {peer} --initial-advertise-peer-urls {peer}
            --initial-cluster default={peer}"""
        with contextlib.ExitStack() as stack:
            stack.enter_context(running(self.folder, program("etcd"), *options.split()))
            stack.callback(self.stop_api_server)
            self.start_api_server()
            self.processes = stack.pop_all()
        return self

    def __exit__(self, *_):
        self.processes.close()

    def start_api_server(self):
        # The plugins that are off need controllers that do not run here.
        options = f"""--etcd-servers {self.etcd_url} --bind-address 127.0.0.1 --advertise-address 127.0.0.1
            --secure-port {self.port} --endpoint-reconciler-type none --tls-cert-file server.crt
            --tls-private-key-file server.key --client-ca-file client.crt --token-auth-file tokens.csv
            --authorization-mode RBAC --service-account-key-file server.key --service-account-signing-key-file server.key
            --service-account-issuer {self.url} --service-cluster-ip-range 10.96.0.0/24 {GATES},{DEVICE_GATES}
            --allow-privileged
            --disable-admission-plugins ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection"""
        command = [program("kube-apiserver"), *options.split(), *self.api_options]
        self.api_server.enter_context(running(self.folder, *command))
        wait_for(self.is_ready, "kube-apiserver's start")

    def stop_api_server(self):
        """Kills it. etcd keeps every object."""
        self.api_server.close()

    def is_ready(self):
        try:
            return self.api.call("GET", "/readyz") and self.api.get("Namespace", "default")
        except ApiError:
            return False

    def kubeconfig(self, user=ADMIN, **server):
        server = {"server": self.url, "certificate-authority": "server.crt"} | server
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": server}],
            "users": [{"name": "u", "user": user}],
        }
        path = self.folder / f"kubeconfig{next(self.numbers)}"
        path.write_text(json.dumps(config))
        return path

    def kube_scheduler(self, **settings):
        """Runs for a `with` block. `settings` are fields of its configuration, such as `profiles`."""
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": False},
            "clientConnection": {"kubeconfig": str(self.kubeconfig()), "qps": 5000, "burst": 5000},
        }
        path = self.folder / f"kube-scheduler{next(self.numbers)}.json"
        path.write_text(json.dumps(config | settings))
        return running(self.folder, program("kube-scheduler"), "--config", path, "--secure-port=0", GATES)

    def controller_manager(self, controllers=CONTROLLERS):
        """Runs for a `with` block."""
        names = ",".join(f"{name}-controller" for name in controllers)
        options = f"""--secure-port=0 --leader-elect=false --kube-api-qps=1000 --kube-api-burst=1000 {GATES}
            --controllers={names} --pvclaimbinder-sync-period=1s --flex-volume-plugin-dir=plugins"""
        command = [program("kube-controller-manager"), "--kubeconfig", self.kubeconfig(), *options.split()]
        return running(self.folder, *command)
