<mujoco model="ball">
  <option timestep="0.004" iterations="4" ls_iterations="6">
    <flag warmstart="disable"/>
  </option>
  <visual><headlight ambient="0.5 0.5 0.5" specular="0 0 0"/></visual>
  <default>
    <joint type="slide"/>
    <!-- A stiffness and a damping, which give a bounce that keeps about nine tenths of the speed. -->
    <geom contype="0" conaffinity="0" condim="1" solref="-4000 -4" solimp="0.95 0.95 0.001"/>
    <default class="ball"><geom type="sphere" contype="1" rgba="0.9 0.3 0.1 1"/></default>
  </default>
  <worldbody>
    <camera name="side" pos="0 -5 1.2" xyaxes="1 0 0 0 0 1" projection="orthographic" fovy="4.4"/>
    <geom name="floor" type="plane" size="0.01 0.01 1" conaffinity="1" rgba="0 0 0 0"/>
    <site name="ground" type="box" size="3 0.3 0.6" pos="0 0 -0.6" rgba="0.6 0.6 0.55 1"/>
    <site name="sky" type="box" size="3 0.01 3" pos="0 1 1" rgba="0.95 0.95 0.93 1"/>
    <!-- At most one ball is in play. The others wait out of sight. -->
    <body childclass="ball"><joint axis="1 0 0"/><joint axis="0 0 1"/><geom name="small" size="0.12"/></body>
    <body childclass="ball"><joint axis="1 0 0"/><joint axis="0 0 1"/><geom name="medium" size="0.15"/></body>
    <body childclass="ball"><joint axis="1 0 0"/><joint axis="0 0 1"/><geom name="large" size="0.2"/></body>
    <body name="wall" mocap="true" pos="1.5 0 0">
      <geom name="wall" type="box" size="0.2 0.3 2" pos="0.2 0 2" conaffinity="1" rgba="0.35 0.38 0.45 1"/>
    </body>
    <body name="screen" mocap="true">
      <site type="box" size="0.4 0.01 2" pos="0 -1 2" rgba="0.2 0.5 0.8 1"/>
    </body>
  </worldbody>
  <sensor>
    <contact name="wall.small" geom1="small" geom2="wall"/>
    <contact name="wall.medium" geom1="medium" geom2="wall"/>
    <contact name="wall.large" geom1="large" geom2="wall"/>
  </sensor>
</mujoco>
