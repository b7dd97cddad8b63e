"""Enough of the Hub's HTTP interface, on loopback, for the real client to push and load."""

import base64
import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.repos, self.refuses_commits = f"http://127.0.0.1:{self.server_port}", {}, False
        self.committers, self.has_paid_plan = set(), True


def commit_of(files):
    return hashlib.sha1(repr(sorted(files.items())).encode()).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, content, status=200, **headers):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def find(self):
        match = re.fullmatch(
            r"(?:/api/models|/api/spaces|/spaces)?/([^/]+/[^/]+)/?([^/]*)/?[^/]*/?(.*)",
            unquote(urlsplit(self.path).path),
        )
        name, action, file = match.groups() if match else ("", "", "")
        return name, self.server.repos.get(name), action, file

    def files(self, repo):
        """Those of the branch or the commit that the address names."""
        branches = repo.get("branches", {})
        known = branches | {commit_of(files): files for files in branches.values()}
        return next((known[part] for part in urlsplit(self.path).path.split("/")[4:] if part in known), repo["files"])

    def do_POST(self):
        body, (name, repo, action, _) = self.rfile.read(int(self.headers["Content-Length"] or 0)), self.find()
        if self.path == "/api/repos/create":
            request = json.loads(body)
            name = f"{request['organization']}/{request['name']}"
            private = request.get("private") or request.get("visibility") == "private"
            if request["organization"] not in ("me", "your-name"):
                return self.reply({"error": "You don't have the rights to create a model under this namespace"}, 403)
            if request.get("type") == "space" and not self.server.has_paid_plan:
                return self.reply({"error": "Payment Required"}, 402)
            self.server.repos.setdefault(name, {"private": private, "files": {}})
            self.reply({"url": f"{self.server.url}/{'spaces/' * (request.get('type') == 'space')}{name}"})
        elif action == "branch":
            repo.setdefault("branches", {}).setdefault(self.path.rpartition("/")[2], dict(repo["files"]))
            self.reply({})
        elif action == "preupload":
            self.reply(
                {
                    "files": [
                        {"path": each["path"], "uploadMode": "regular", "shouldIgnore": False}
                        for each in json.loads(body)["files"]
                    ]
                }
            )
        elif action == "commit" and self.server.refuses_commits:
            self.reply({"error": "storage is full"}, 403)
        elif action == "commit":
            for line in map(json.loads, body.splitlines()):
                if line["key"] == "file":
                    self.files(repo)[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
                elif line["key"] == "deletedFile":
                    del self.files(repo)[line["value"]["path"]]
            self.server.committers.add(self.headers["Authorization"])
            commit = commit_of(self.files(repo))
            self.reply({"commitUrl": f"{self.server.url}/{name}/commit/{commit}", "commitOid": commit})
        else:
            self.reply({})

    def do_GET(self):
        name, repo, action, file = self.find()
        if repo is None:
            return self.reply({}, 404, X_Error_Code="RepoNotFound")
        files = self.files(repo)
        if action == "resolve" and file in files:
            self.reply(files[file], ETag=f'"{hashlib.sha1(files[file]).hexdigest()}"', X_Repo_Commit=commit_of(files))
        elif file:
            self.reply({}, 404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit_of(files))
        elif action == "tree":
            self.reply(
                [
                    {"type": "file", "path": path, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
                    for path, data in files.items()
                ]
            )
        else:
            self.reply(
                {
                    "id": name,
                    "sha": commit_of(files),
                    "private": repo["private"],
                    "siblings": [{"rfilename": path} for path in files],
                }
            )

    do_HEAD = do_GET
