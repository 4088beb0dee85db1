<mujoco model="reach">
  <compiler angle="radian"/>
  <option timestep="0.025" gravity="0 0 0" iterations="4" ls_iterations="6">
    <flag warmstart="disable"/>
  </option>
  <default>
    <geom type="capsule" contype="0" conaffinity="0" condim="1" solref="0.05 1"/>
    <default class="link">
      <joint type="hinge" axis="0 0 1" armature="0.05" solreflimit="0.05 1"/>
      <geom size="0.03" fromto="0 0 0 0.5 0 0" mass="0.3" contype="1" rgba="0.1 0.4 0.8 1"/>
    </default>
  </default>
  <worldbody>
    <light pos="0 0 3"/>
    <camera name="above" pos="0 0 3" projection="orthographic" fovy="2.2"/>
    <geom name="floor" type="plane" size="1.5 1.5 0.1" pos="0 0 -0.05" rgba="0.95 0.95 0.93 1"/>
    <body name="upper_arm" childclass="link">
      <joint name="shoulder" damping="1.2"/>
      <geom name="upper_arm"/>
      <body name="forearm" pos="0.5 0 0">
        <joint name="elbow" damping="0.5" range="0 2.7"/>
        <geom name="forearm"/>
      </body>
    </body>
    <body name="target" mocap="true" pos="0.6 0.6 0">
      <site type="cylinder" size="0.07 0.005" rgba="0.2 0.7 0.4 1"/>
    </body>
    <body mocap="true" pos="0.8 0.3 0">
      <geom name="post" size="0.07 0.1" conaffinity="1" rgba="0.45 0.48 0.55 1"/>
    </body>
  </worldbody>
  <actuator>
    <motor joint="shoulder" gear="1.8" ctrlrange="-1 1"/>
    <motor joint="elbow" gear="1.2" ctrlrange="-1 1"/>
  </actuator>
  <sensor>
    <contact name="post.upper_arm" geom1="upper_arm" geom2="post"/>
    <contact name="post.forearm" geom1="forearm" geom2="post"/>
  </sensor>
</mujoco>
