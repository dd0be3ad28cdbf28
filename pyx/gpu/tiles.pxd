from ..core.call cimport Call
from ..core.moves cimport Move
from .parcels cimport Parcel
from .tasks cimport Draft

cdef bint pack_tiles(Call call, Parcel* parcel, Draft* draft, const Move* move) except -1
