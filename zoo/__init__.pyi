from ._commands.bench import bench as bench
from ._commands.build import build as build
from ._commands.cache import clear_cache as clear_cache
from ._commands.cache import list_cache as list_cache
from ._commands.convert import convert as convert
from ._commands.doctor import doctor as doctor
from ._commands.evaluate import evaluate as evaluate
from ._commands.info import info as info
from ._commands.info import list_models as list_models
from ._commands.inspect import inspect as inspect
from ._commands.load import load as load
from ._commands.predictor import Predictor as Predictor
from ._commands.pull import list_release as list_release
from ._commands.pull import pull as pull
from ._commands.release import release as release
from ._commands.report import report as report
from ._commands.track import Tracking as Tracking
from ._commands.track import track as track
from ._commands.track_all import track_all as track_all
from ._commands.train import train as train
from ._commands.tune import tune as tune
from ._commands.verify import verify as verify
from ._commands.web import web as web
from ._core.errors import CheckFailed as CheckFailed
from ._core.errors import ZooError as ZooError
from ._store.build_folder import Build as Build

__version__: str
