<mujoco model="pillars">
  <option timestep="0.025" gravity="0 0 0" iterations="4" ls_iterations="6">
    <flag warmstart="disable"/>
  </option>
  <visual><headlight specular="0 0 0"/></visual>
  <default>
    <geom contype="0" conaffinity="0" condim="1" solref="0.05 1"/>
    <default class="pillar">
      <geom type="capsule" size="0.25 0.3" conaffinity="1" rgba="0.45 0.48 0.55 1"/>
    </default>
  </default>
  <worldbody>
    <light pos="0 0 6" directional="true" diffuse="0.4 0.4 0.4" specular="0 0 0"/>
    <geom name="floor" type="plane" size="20 20 20" pos="0 0 -0.1" rgba="0.95 0.95 0.93 1"/>
    <body name="robot">
      <camera name="above" mode="track" pos="0 0 5" projection="orthographic" fovy="7.6"/>
      <joint name="x" type="slide" axis="1 0 0" damping="2"/>
      <joint name="y" type="slide" axis="0 1 0" damping="2"/>
      <geom name="robot" type="sphere" size="0.1" mass="1" contype="1" rgba="0.1 0.4 0.8 1"/>
    </body>
    <body name="goal" mocap="true" pos="3.4 0 0">
      <site type="cylinder" size="0.2 0.01" rgba="0.2 0.7 0.4 1"/>
    </body>
    <body mocap="true" pos="1 0.3 0"><geom name="pillar0" class="pillar"/></body>
    <body mocap="true" pos="1.7 -0.4 0"><geom name="pillar1" class="pillar"/></body>
    <body mocap="true" pos="2.4 0.1 0"><geom name="pillar2" class="pillar"/></body>
  </worldbody>
  <actuator>
    <motor joint="x" gear="3" ctrlrange="-1 1"/>
    <motor joint="y" gear="3" ctrlrange="-1 1"/>
  </actuator>
  <sensor>
    <contact name="pillar.0" geom1="robot" geom2="pillar0"/>
    <contact name="pillar.1" geom1="robot" geom2="pillar1"/>
    <contact name="pillar.2" geom1="robot" geom2="pillar2"/>
  </sensor>
</mujoco>
