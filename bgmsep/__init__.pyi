# The public names. Each is loaded on first use.
from .bank import Bank as Bank, Excerpt as Excerpt, sound_digest as sound_digest
from .batch.clean_many import clean_many as clean_many
from .batch.folder_job import FolderJob as FolderJob
from .batch.learn_bank import learn_bank as learn_bank
from .batch.manifest import Manifest as Manifest
from .dsp.block_filter import BlockLms as BlockLms
from .dsp.channels import downmix as downmix
from .dsp.factorisation import nmf as nmf
from .dsp.metrics import sdr as sdr, si_sdr as si_sdr
from .dsp.sample_filters import Lms as Lms, Nlms as Nlms
from .dsp.stft import Stft as Stft
from .errors import (
    BankError as BankError,
    BgmsepError as BgmsepError,
    DeviceError as DeviceError,
    InputError as InputError,
    MediaError as MediaError,
)
from .pipeline.clean_file import Cleaned as Cleaned, clean_file as clean_file
from .pipeline.detect_music import Detection as Detection, detect as detect
from .pipeline.job import Job as Job
from .pipeline.options import Options as Options
from .pipeline.recording import Recording as Recording
from .pipeline.separate import Separation as Separation, separate as separate, separate_many as separate_many
from .pipeline.separator import Separator as Separator
from .pipeline.stream import Stream as Stream
from .support.findings import Findings as Findings, TrackMatch as TrackMatch

__version__: str
ALGORITHM_REVISION: int
