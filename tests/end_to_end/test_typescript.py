"""clients/typescript against real routers, with API keys."""

import json
import re
import shutil

import pytest
import trustme

from tests.end_to_end.servers import IMAGE, new_api_key, router
from tests.node import PACKAGE, ROOT, node_tests, run

EXAMPLES = re.findall(r"```ts\n(.*?)```", (ROOT / "docs/typescript.md").read_text(), re.DOTALL)
# Unlike most projects, it also checks the declarations of its dependencies.
STRICT = {"strict": True, "exactOptionalPropertyTypes": True, "skipLibCheck": False, "module": "nodenext"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("typescript")


@pytest.fixture(scope="module")
def routers(stages, folder):
    """A client that is starved of CPU must not be taken for a slow reader."""
    flags = ("--keys-file", folder / "keys.json", "--max-lag", 60, "--disconnect-timeout", 0.2)
    routers = [router(folder, *flags, stages=stages) for _ in range(3)]
    yield routers
    for one in routers:
        one.kill()


@pytest.fixture(scope="module")
def variables(routers, folder):
    keys = {
        "WORLDLOOM_API_KEY": new_api_key(folder / "keys.json", "studio"),
        "OPERATOR_KEY": new_api_key(folder / "keys.json", "ops", operator=True),
    }
    routers[-1].start()
    return keys | {"WORLDLOOM_SERVER": routers[-1].address, "TEST_FOLDER": folder}


def test_calls(variables, folder):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    node_tests("test/served/calls.test.ts", **variables)


def test_streams(variables):
    node_tests("test/served/streams.test.ts", **variables)


def test_a_killed_router_and_a_drained_one(variables, routers):
    launched = [one.launch() for one in routers[:2]]
    pids = ",".join(str(one.wait_ready().popen.pid) for one in launched)
    addresses = ",".join(one.address for one in routers)
    node_tests("test/served/kills.test.ts", **variables | {"WORLDLOOM_SERVER": addresses, "ROUTER_PIDS": pids})


@pytest.mark.soak
def test_a_silent_network(variables):
    node_tests("test/served/silence.test.ts", **variables)


def test_the_manual_runs_in_a_project_that_installs_the_packed_package(variables, tmp_path):
    # Its scripts would compile dist again, under other tests that read it.
    packed = run("npm", "pack", "--silent", "--ignore-scripts", "--pack-destination", tmp_path).strip()
    follow_the_manual(tmp_path, tmp_path / packed, variables)


@pytest.mark.soak
def test_the_manual_runs_in_a_project_that_installs_from_git(variables, tmp_path):
    follow_the_manual(tmp_path, f"git+file://{ROOT}", variables)


def test_the_manifest_for_git_offers_what_the_package_does():
    root, package = (json.loads((folder / "package.json").read_text()) for folder in (ROOT, PACKAGE))
    package["exports"] = {name: f"./clients/typescript/{path[2:]}" for name, path in package["exports"].items()}
    shared = ("name", "version", "description", "license", "engines", "exports", "dependencies")
    assert [root[key] for key in shared] == [package[key] for key in shared]


def follow_the_manual(project, source, variables):
    options = STRICT | {"types": ["node"], "target": "es2022", "lib": ["es2023", "dom"]}
    (project / "package.json").write_text(json.dumps({"type": "module"}))
    (project / "tsconfig.json").write_text(json.dumps({"compilerOptions": options}))
    (project / "manual.ts").write_text("\n".join(EXAMPLES))
    (project / "page.ts").write_text('import "worldloom/browser";\ndocument.createElement("worldloom-player").start();')
    shutil.copy(IMAGE, project)
    run("npm", "install", "--prefer-offline", "--no-audit", source, "@types/node@20", cwd=project)
    run("node", PACKAGE / "node_modules/typescript/bin/tsc", cwd=project)
    printed = run("node", "manual.js", cwd=project, **variables)
    promised = re.findall(r"// prints: (.*)", "\n".join(EXAMPLES))
    assert promised and printed.splitlines() == promised
