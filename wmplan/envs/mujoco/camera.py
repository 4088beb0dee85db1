"""Renders MuJoCo scenes."""

import os
import sys
from typing import Any

import mujoco
import numpy as np
from jaxtyping import UInt8

from wmplan.core.errors import InputError, unknown

_MAX_GEOMS = 2000
_SLOW_EFFECTS = mujoco.mjtRndFlag.mjRND_SHADOW, mujoco.mjtRndFlag.mjRND_REFLECTION


def no_opengl(who: str, error: Exception) -> InputError:
    return InputError(
        f"{who} needs OpenGL, which did not start ({type(error).__name__}: {error}). On Debian or Ubuntu: "
        "apt-get install libegl1 libopengl0 libgl1-mesa-dri. Then, without a display, set MUJOCO_GL=egl."
    )


class Camera:
    """Renders any copy of one model. Shadows, reflections and multisampling are off, for speed on a CPU."""

    def __init__(self, model: mujoco.MjModel, size: int, name: str = "", default: int = 0) -> None:
        self._view = _view(model, name, default)
        model.vis.quality.offsamples, model.vis.quality.shadowsize = 0, 0
        model.vis.quality.numslices, model.vis.quality.numstacks, model.vis.quality.numquads = 12, 6, 2
        model.vis.global_.offwidth = model.vis.global_.offheight = size
        try:
            self._gl = _gl_context(size)
            self._gl.make_current()
            self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        except Exception as error:  # each back end fails in its own way
            raise no_opengl("env.pixels", error) from None
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self._size, self._options, self._scene = size, mujoco.MjvOption(), mujoco.MjvScene(model, _MAX_GEOMS)
        self._options.flags[mujoco.mjtVisFlag.mjVIS_RANGEFINDER] = False
        for effect in _SLOW_EFFECTS:
            self._scene.flags[effect] = False

    def render(self, model: mujoco.MjModel, data: mujoco.MjData) -> UInt8[np.ndarray, "size size 3"]:
        self._gl.make_current()
        for terrain in range(model.nhfield):  # terrain may differ by episode, and the context holds one copy
            mujoco.mjr_uploadHField(model, self._context, terrain)
        everything = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(model, data, self._options, None, self._view, everything, self._scene)
        area = mujoco.MjrRect(0, 0, self._size, self._size)
        pixels = np.empty((self._size, self._size, 3), np.uint8)
        mujoco.mjr_render(area, self._scene, self._context)
        mujoco.mjr_readPixels(pixels, None, area, self._context)
        return pixels[::-1].copy()

    def close(self) -> None:
        # Freeing while another camera's context is current would delete that camera's buffers.
        self._gl.make_current()
        self._context.free()
        self._gl.free()


def _view(model: mujoco.MjModel, name: str, default: int) -> mujoco.MjvCamera:
    names = [model.camera(i).name for i in range(model.ncam)]
    if name and name not in names:
        raise unknown("env.camera", name, names)
    view = mujoco.MjvCamera()
    mujoco.mjv_defaultFreeCamera(model, view)
    if names:
        view.type, view.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, names.index(name) if name else default
    return view


def _gl_context(size: int) -> Any:
    if sys.platform == "linux" and not os.environ.get("MUJOCO_GL"):
        from mujoco import egl  # MuJoCo's own default needs a display

        return egl.GLContext(size, size)
    return mujoco.GLContext(size, size)
