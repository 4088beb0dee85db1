<mujoco model="push">
  <option timestep="0.025" gravity="0 0 0" iterations="4" ls_iterations="6">
    <flag warmstart="disable"/>
  </option>
  <default>
    <joint type="slide"/>
    <geom type="sphere" contype="1" conaffinity="1" condim="1" solref="0.05 1"/>
  </default>
  <worldbody>
    <light pos="0 0 5"/>
    <camera name="above" pos="0 0 5" projection="orthographic" fovy="4.8"/>
    <geom name="floor" type="plane" size="4 4 0.1" pos="0 0 -0.2" contype="0" conaffinity="0" rgba="0.95 0.95 0.93 1"/>
    <body name="pusher">
      <joint name="x" axis="1 0 0" damping="6"/>
      <joint name="y" axis="0 1 0" damping="6"/>
      <geom name="pusher" size="0.1" mass="0.6" rgba="0.1 0.4 0.8 1"/>
    </body>
    <!-- Damping stands for the floor's drag: the puck stops when it is not pushed. -->
    <body name="puck">
      <joint axis="1 0 0" damping="2"/>
      <joint axis="0 1 0" damping="2"/>
      <geom name="puck" size="0.2" mass="0.2" rgba="0.8 0.5 0.2 1"/>
    </body>
    <body name="goal" mocap="true" pos="1.8 0 0">
      <site type="cylinder" size="0.2 0.01" rgba="0.2 0.7 0.4 1"/>
    </body>
    <body mocap="true" pos="0.9 0 0">
      <geom name="hazard" type="capsule" size="0.15 0.2" rgba="0.45 0.48 0.55 1"/>
    </body>
  </worldbody>
  <actuator>
    <motor joint="x" gear="7" ctrlrange="-1 1"/>
    <motor joint="y" gear="7" ctrlrange="-1 1"/>
  </actuator>
  <sensor>
    <contact name="puck" geom1="puck" geom2="hazard"/>
    <contact name="pusher" geom1="pusher" geom2="hazard"/>
  </sensor>
</mujoco>
