"""The same players under Locust's own command line and web page: locust -f loadtest/locustfile.py -H HOST:PORT"""

from worldloom_loadtest.player import Player  # noqa: F401
