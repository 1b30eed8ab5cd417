"""The messages and stubs of the public API, generated from protos/ by tools/protos.py."""

# ruff: noqa: F403
from worldloom.v1.events_pb2 import *
from worldloom.v1.model_pb2 import *
from worldloom.v1.play_pb2 import *
from worldloom.v1.session_pb2 import *
from worldloom.v1.session_service_pb2 import *
from worldloom.v1.session_service_pb2_grpc import *
from worldloom.v1.story_pb2 import *
from worldloom.v1.usage_pb2 import *
from worldloom.v1.worker_service_pb2 import *
from worldloom.v1.worker_service_pb2_grpc import *
from worldloom.v1.world_pb2 import *
