<mujoco model="slalom">
  <option timestep="0.025" gravity="0 0 0" iterations="4" ls_iterations="6">
    <flag warmstart="disable"/>
  </option>
  <visual><headlight specular="0 0 0"/></visual>
  <default>
    <geom contype="0" conaffinity="0" condim="1" solref="0.05 1"/>
    <default class="pillar">
      <geom type="capsule" size="0.25 0.3" conaffinity="1" rgba="0.45 0.48 0.55 1"/>
    </default>
    <default class="wall">
      <geom type="plane" size="1 1 1" conaffinity="1" rgba="0 0 0 0"/>
    </default>
  </default>
  <worldbody>
    <light pos="0 0 6" directional="true" diffuse="0.4 0.4 0.4" specular="0 0 0"/>
    <geom name="floor" type="plane" size="30 30 30" pos="0 0 -0.1" rgba="0.95 0.95 0.93 1"/>
    <!-- A plane has no end to go around. The boxes only show where the planes are. -->
    <geom name="left" class="wall" pos="0 1.05 0" zaxis="0 -1 0"/>
    <geom name="right" class="wall" pos="0 -1.05 0" zaxis="0 1 0"/>
    <geom type="box" size="30 0.1 0.1" pos="0 1.15 0" rgba="0.3 0.32 0.38 1"/>
    <geom type="box" size="30 0.1 0.1" pos="0 -1.15 0" rgba="0.3 0.32 0.38 1"/>
    <body name="robot">
      <camera name="above" mode="track" pos="1.5 0 5" projection="orthographic" fovy="5"/>
      <joint name="x" type="slide" axis="1 0 0" damping="2"/>
      <joint name="y" type="slide" axis="0 1 0" damping="2"/>
      <geom name="robot" type="sphere" size="0.1" mass="1" contype="1" rgba="0.1 0.4 0.8 1"/>
    </body>
    <body name="goal" mocap="true" pos="5.9 0 0">
      <site type="cylinder" size="0.2 0.01" rgba="0.2 0.7 0.4 1"/>
    </body>
    <body mocap="true" pos="1.0 -0.7 0"><geom name="pillar0" class="pillar"/></body>
    <body mocap="true" pos="1.0 0.5 0"><geom name="pillar1" class="pillar"/></body>
    <body mocap="true" pos="2.3 -0.1 0"><geom name="pillar2" class="pillar"/></body>
    <body mocap="true" pos="2.3 1.1 0"><geom name="pillar3" class="pillar"/></body>
    <body mocap="true" pos="3.6 -1.2 0"><geom name="pillar4" class="pillar"/></body>
    <body mocap="true" pos="3.6 0.1 0"><geom name="pillar5" class="pillar"/></body>
    <body mocap="true" pos="4.9 -0.4 0"><geom name="pillar6" class="pillar"/></body>
    <body mocap="true" pos="4.9 0.9 0"><geom name="pillar7" class="pillar"/></body>
  </worldbody>
  <actuator>
    <motor joint="x" gear="3" ctrlrange="-1 1"/>
    <motor joint="y" gear="3" ctrlrange="-1 1"/>
  </actuator>
  <sensor>
    <contact name="pillar.0" geom1="robot" geom2="pillar0"/>
    <contact name="pillar.1" geom1="robot" geom2="pillar1"/>
    <contact name="pillar.2" geom1="robot" geom2="pillar2"/>
    <contact name="pillar.3" geom1="robot" geom2="pillar3"/>
    <contact name="pillar.4" geom1="robot" geom2="pillar4"/>
    <contact name="pillar.5" geom1="robot" geom2="pillar5"/>
    <contact name="pillar.6" geom1="robot" geom2="pillar6"/>
    <contact name="pillar.7" geom1="robot" geom2="pillar7"/>
    <contact name="wall.left" geom1="robot" geom2="left"/>
    <contact name="wall.right" geom1="robot" geom2="right"/>
  </sensor>
</mujoco>
