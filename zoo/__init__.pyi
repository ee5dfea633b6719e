from ._api.bench import bench as bench
from ._api.build import build as build
from ._api.cache import clear_cache as clear_cache
from ._api.cache import list_cache as list_cache
from ._api.convert import convert as convert
from ._api.doctor import doctor as doctor
from ._api.evaluate import evaluate as evaluate
from ._api.info import info as info
from ._api.info import list_models as list_models
from ._api.inspect import inspect as inspect
from ._api.load import load as load
from ._api.pull import list_release as list_release
from ._api.pull import pull as pull
from ._api.release import release as release
from ._api.report import report as report
from ._api.track import track as track
from ._api.track import track_all as track_all
from ._api.train import train as train
from ._api.tune import tune as tune
from ._api.verify import verify as verify
from ._api.web import web as web
from ._core.errors import CheckFailed as CheckFailed
from ._core.errors import ZooError as ZooError
from ._inference.predictor import Predictor as Predictor
from ._pose.tracking.driver import Tracking as Tracking
from ._store.build_folder import Build as Build

__version__: str
